"""What a measured script copies back from the device. docs/your-own-kernel.md says how it is compared."""
