#!/bin/sh
# Trims the stack's history and logs every six hours. The health check reads the age of ~/trimmed.
while :; do
    if python -P -m traintender_airflow.trimming --bucket task-logs "$AIRFLOW__LOGGING__BASE_LOG_FOLDER"; then
        touch ~/trimmed
        sleep 21600
    else
        sleep 300  # after a reboot, Docker may start this before the database
    fi
done
