"""The checks of one side and of both, and the verdict. All are pure functions of recorded histories."""
