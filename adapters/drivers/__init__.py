"""What the frameworks' drivers share. A driver makes one call and says what happened."""
