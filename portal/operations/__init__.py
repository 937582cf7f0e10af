"""Running the nightly steps, and telling the operator how things stand."""
