"""What the commands do, with nothing parsed and nothing but progress printed."""
