"""Installs throwaway packages, so that tests go through the real entry-point discovery."""


def advertise(folder, package, entry_points, *, group="pyoffload.rtl", version="1.0"):
    """Record `package` in `folder` with {name: target} entry points. Put `folder` on the path."""
    record = folder / f"{package.replace('-', '_')}-{version}.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n"
    )
    lines = "".join(f"{name} = {target}\n" for name, target in entry_points.items())
    (record / "entry_points.txt").write_text(f"[{group}]\n{lines}")
