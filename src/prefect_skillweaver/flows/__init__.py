"""From a plan to a Prefect flow."""
