"""What making examples and comparing them share: rules as objects, and example graphs."""
