"""Stand-ins for the patient and the hardware."""
