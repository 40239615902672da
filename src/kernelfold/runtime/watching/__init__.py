"""The inside of a program under `kernelfold advise`: it runs generic code, and leaves an account of that."""
