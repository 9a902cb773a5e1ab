"""Trims the history and logs of an Airflow that is ours: that of `traintender up`, or of the Compose stack.

It is a program that those two start, and no DAG, so that it never runs in an Airflow that merely has our DAGs.
"""
