"""Plan which cases to try, draw them, and keep the record of what each subject has shown."""
