"""What the driver, the programs that it runs and the analysis must agree on, besides variables' names."""
