"""Tends a fleet of ML trainings. This package does the work; `traintender_airflow` schedules it."""
