"""Proofs: the continuous certificate, risk bounds, and the plan that carries them."""
