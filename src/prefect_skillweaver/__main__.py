"""`python -m prefect_skillweaver`"""

from prefect_skillweaver.cli import main

if __name__ == "__main__":
    main()
