"""A profile as a notebook shows it: the summary, and the chart."""

import base64
import html

from heapsnap.model import Profile
from heapsnap.reports.chart import chart
from heapsnap.reports.style import Style
from heapsnap.reports.summary import summary


def summary_html(profile: Profile, *, builds_result: bool) -> str:
    text = summary(profile, style=Style(width=100), builds_result=builds_result)
    # As an image, the chart's styles and ids stay out of the notebook's page.
    image = base64.b64encode(chart(profile)).decode()
    return (
        f'<div><pre style="line-height: 1.3">{html.escape(text)}</pre>'
        f'<img alt="The heap over time" style="max-width: 100%" src="data:image/svg+xml;base64,{image}"></div>'
    )
