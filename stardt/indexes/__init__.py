"""Stored bitmap indexes: named, dated snapshots of a star that many trainings share."""
