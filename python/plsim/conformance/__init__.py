"""Runs another project's tests on plsim, and tabulates what came of them."""
