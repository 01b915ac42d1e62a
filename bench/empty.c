// The floor for the time of a whole process.
int main(void) {
    return 0;
}
