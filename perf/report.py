"""Results as Markdown tables and as a chart."""

from pathlib import Path

from heapsnap.text import format_bytes, format_count
from perf.benchmark import Benchmark, Result

COLUMNS = ("benchmark", "tool", "run", "× bare", "report", "added", "peak RSS", "file", "rounds", "verdict")
MICRO_COLUMNS = ("operation", "tool", "each", "a second")


def format_seconds(seconds: float) -> str:
    for scale, unit in (1, "s"), (1e3, "ms"), (1e6, "µs"):
        if abs(seconds) * scale >= 0.9995:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def bare_s(result: Result, results: list[Result]) -> float:
    return next((other.run_s for other in results if other.name == result.baseline), 0)


def added_s(result: Result, results: list[Result]) -> float:
    return result.run_s + result.report_s - bare_s(result, results)


def verdict(benchmark: Benchmark, ours: Result, results: list[Result]) -> str:
    """heapsnap against its best rival and its targets."""
    parts = []
    rivals = [(added_s(result, results), result.name) for result in results if result.is_rival and not result.failure]
    if rivals and min(rivals)[0] > 0:
        share = added_s(ours, results) / min(rivals)[0]
        parts.append(f"{share:.2f} of {min(rivals)[1]}'s{_against(share, benchmark.added_limit or 1, '')}")
    bare = bare_s(ours, results)
    if benchmark.run_limit and bare:
        parts.append(f"run{_against(ours.run_s / bare, benchmark.run_limit, '×')}")
    if benchmark.seconds_limit:
        parts.append(f"time{_against(ours.run_s - bare, benchmark.seconds_limit, ' s')}")
    return "; ".join(parts)


def _against(value: float, limit: float, unit: str) -> str:
    return f" (within {limit:g}{unit})" if value <= limit else f" (**over** {limit:g}{unit})"


def header(group: str) -> str:
    columns = MICRO_COLUMNS if group == "micro" else COLUMNS
    return f"\n## {group}\n\n{_row(*columns)}\n{_row(*['---'] * len(columns))}"


def rows(benchmark: Benchmark, results: list[Result]) -> str:
    group, _, name = benchmark.name.partition("/")
    return "\n".join(_row(name, result.name, *_cells(group, benchmark, result, results)) for result in results)


def _cells(group: str, benchmark: Benchmark, result: Result, results: list[Result]) -> list[str]:
    if result.failure:
        return [result.failure.replace("|", "/")]
    if group == "micro":
        return [format_seconds(result.run_s), format_count(round(1 / result.run_s))]
    bare = 0 if result.name == result.baseline else bare_s(result, results)
    program_rss = f" (program {format_bytes(result.program_rss_bytes)})" if result.program_rss_bytes else ""
    return [
        format_seconds(result.run_s),
        f"{result.run_s / bare:.2f}" if bare else "",
        format_seconds(result.report_s) if result.report_s else "",
        format_seconds(added_s(result, results)) if bare else "",
        format_bytes(result.rss_bytes) + program_rss,
        format_bytes(result.file_bytes) if result.file_bytes else "",
        str(result.rounds),
        verdict(benchmark, result, results) if result.name == "heapsnap" else "",
    ]


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def draw_chart(measured: dict[str, list[Result]], path: Path) -> None:
    """A panel of added times for each benchmark."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    columns = min(3, len(measured))
    panel_rows = -(-len(measured) // columns)
    figure = Figure(figsize=(4.2 * columns, 1.8 * panel_rows + 0.4), layout="constrained")
    figure.suptitle("Time added to the bare run: recording plus report (shorter is better)")
    for place, (name, results) in enumerate(measured.items(), 1):
        tools = [result for result in results if not result.failure and not result.name.startswith("bare")]
        times = [added_s(result, results) for result in tools]
        colours = ["#0072b2" if result.name == "heapsnap" else "#b8bec6" for result in tools]
        axes = figure.add_subplot(panel_rows, columns, place)
        bars = axes.barh([result.name for result in tools], times, color=colours)
        axes.bar_label(bars, [format_seconds(time) for time in times], padding=3, fontsize=9)
        axes.set_title(name.partition("/")[2], loc="left", fontsize=10, fontweight="bold")
        axes.set_xticks([])
        axes.margins(x=0.3)
        axes.invert_yaxis()
        axes.tick_params(length=0, labelsize=9)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
