"""Registration of the CT kidney to ultrasound."""
