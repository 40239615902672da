"""The inside of a paired process, where two versions of each kernel take turns on the program's launches."""
