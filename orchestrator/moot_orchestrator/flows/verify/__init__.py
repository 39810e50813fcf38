"""Putting given claims to the verifiers with no review, so that an evaluation can score them."""
