"""What `kernelfold doctor` looks at. It has to work where nothing else does, and so imports little."""
