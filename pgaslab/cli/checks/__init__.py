"""What `pgaslab doctor` looks at.

It has to work in a broken installation, so each check imports what it needs itself.
"""
