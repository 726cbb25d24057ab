from prefect_skillweaver import Library


def test_a_package_offers_the_functions_of_its_modules_once_each(write, tmp_path, call):
    write("depot/__init__.py", "from depot.orders import refund")
    write("depot/orders.py", "def refund(): ...\ndef cancel(): return 'cancelled'")
    write("depot/eu/__init__.py", "")
    write("depot/eu/tax.py", "from depot.orders import cancel\ndef rate(): ...")
    write("depot/broken.py", "import no_such_module")
    for name in ["__main__", "_private", "test_orders", "conftest"]:
        write(f"depot/{name}.py", "raise SystemExit")
    assert call(Library(tmp_path / "depot"), "depot.orders/cancel") == "cancelled"
    library = Library(tmp_path / "depot")
    assert list(library.skills) == ["depot/refund", "depot.eu.tax/rate", "depot.orders/cancel"]
    [problem] = library.problems
    assert "broken.py, line 1" in problem.message


def test_a_package_with_all_offers_only_that(write, tmp_path):
    write("kiosk/__init__.py", "from kiosk.orders import refund\n__all__ = ['refund']")
    write("kiosk/orders.py", "def refund(): ...\ndef cancel(): ...")
    assert list(Library(tmp_path / "kiosk").skills) == ["kiosk/refund"]


def test_a_plain_folder_offers_each_of_its_files(write, tmp_path):
    write("jobs/nightly.py", "def load(): ...")
    write("jobs/setup.py", "raise SystemExit")
    library = Library(tmp_path / "jobs")
    assert (list(library.skills), library.problems) == (["nightly/load"], [])
