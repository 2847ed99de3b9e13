"""Recurrent layers: do outside the loop what does not depend on the turn before."""
