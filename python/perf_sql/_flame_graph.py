"""A flame graph that shows in a notebook."""


class FlameGraph:
    """`svg` is the picture, with its script for zoom and search."""

    __module__ = "perf_sql"

    def __init__(self, svg: str) -> None:
        self.svg = svg

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_html_(self) -> str:
        import html

        # In a frame of its own, the script runs without reach into the notebook or into other graphs.
        height = int(self.svg.split(' height="', 1)[1].split('"', 1)[0])
        style = f"border: 0; width: 100%; height: {min(height + 8, 720)}px"
        # The roots of a tall graph are at its bottom.
        page = html.escape(f'<body style="margin: 0" onload="scrollTo(0, 1e6)">{self.svg}')
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
