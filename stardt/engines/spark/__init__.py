"""Spark SQL, through Spark Connect or a caller's own SparkSession."""
