"""What users read off a posterior."""
