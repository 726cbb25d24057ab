"""What happens in and around one Prefect task run."""
