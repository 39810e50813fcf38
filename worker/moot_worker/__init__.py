"""How one question gets answered."""
