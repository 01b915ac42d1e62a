"""The parts of rewright.inductor."""
