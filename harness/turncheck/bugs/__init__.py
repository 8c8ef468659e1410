"""The known bugs of upstream: their records in `bugs/`, and which of them a finding is."""
