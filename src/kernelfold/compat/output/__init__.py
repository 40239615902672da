"""What a measured script copies back from the device. docs/checking.md says how it is compared."""
