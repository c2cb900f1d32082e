"""Stock PostgreSQL 15 or later, as an ordinary role."""
