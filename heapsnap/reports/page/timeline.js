// The stacked timeline, which is also the slider that picks a snapshot.

class Timeline {
  constructor(onPick) {
    this.svg = byId("timeline");
    const pickAtPointer = (event) => {
      if (event.buttons !== 1) return;
      const x = event.clientX - this.svg.getBoundingClientRect().left;
      const distance = (number) => Math.abs(this.xs[number] - x);
      onPick(this.pickable.reduce((best, number) => (distance(number) < distance(best) ? number : best)));
    };
    this.svg.onpointerdown = this.svg.onpointermove = pickAtPointer;
    this.svg.onkeydown = (event) => {
      const at = this.pickable.indexOf(this.number);
      const steps = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -10, PageUp: 10 };
      const step = { ...steps, Home: -Infinity, End: Infinity }[event.key];
      if (!step) return;
      event.preventDefault();
      onPick(this.pickable[Math.max(0, Math.min(at + step, this.pickable.length - 1))]);
    };
  }

  draw(view, unit) {
    this.view = view;
    const { snapshots, bands } = view;
    const numbers = [...snapshots.keys()];
    this.pickable = numbers.filter((n) => snapshots[n].hasTree || !snapshots[n].heap || n === view.start);
    const { width, height } = this.svg.getBoundingClientRect();
    const [left, right, top, bottom] = [66, width - 24, 8, height - 22];
    const times = view.times[unit];
    const [start, span] = [times[0], times.at(-1) - times[0] || 1];
    const x = (time) => left + ((time - start) / span) * (right - left);
    const xs = (this.xs = times.map(x));

    const highest = (values) => values.reduce((a, b) => Math.max(a, b), 0);
    const totals = numbers.map((n) => bands.reduce((sum, band) => sum + band.sizes_bytes[n], 0));
    const rssTop = highest(snapshots.map((snapshot) => snapshot.rss));
    const ceiling = 1.15 * highest([...totals, view.rssHasOwnScale ? 0 : rssTop, 8]);
    const y = (size, scale = ceiling) => bottom - (size / scale) * (bottom - top);

    const shapes = [];
    for (const [size, label] of roundTicks(0, ceiling, "B", 5)) {
      shapes.push(shape("line", { class: "grid", x1: left, x2: right, y1: y(size), y2: y(size) }));
      shapes.push(shape("text", { x: left - 8, y: y(size) + 4, "text-anchor": "end" }, label));
    }
    for (const [time, label] of roundTicks(start, start + span, unit, Math.max(2, width / 130))) {
      shapes.push(shape("text", { x: x(time), y: height - 5, "text-anchor": "middle" }, label));
    }
    let floor = numbers.map(() => 0);
    for (const band of bands) {
      const roof = floor.map((size, n) => size + band.sizes_bytes[n]);
      const edge = (sizes) => sizes.map((size, n) => `${xs[n]},${y(size)}`);
      const points = [...edge(roof), ...edge(floor).reverse()].join(" ");
      shapes.push(shape("polygon", { points, fill: band.colour }, shape("title", {}, band.label)));
      floor = roof;
    }
    const rssScale = view.rssHasOwnScale ? 1.02 * rssTop : ceiling;
    const rssPoints = numbers.filter((n) => snapshots[n].rss).map((n) => `${xs[n]},${y(snapshots[n].rss, rssScale)}`);
    shapes.push(shape("polyline", { class: "rss", points: rssPoints.join(" ") }));

    const mark = (n, height, text) => {
      const onLeft = xs[n] > (left + right) / 2;
      const place = { x: xs[n] + (onLeft ? -7 : 7), y: height, "text-anchor": onLeft ? "end" : "start" };
      return shape("text", { class: "mark", ...place }, text);
    };
    const named = numbers.filter((n) => snapshots[n].label);
    for (const [order, n] of named.entries()) {
      shapes.push(shape("line", { class: "named", x1: xs[n], x2: xs[n], y1: top, y2: bottom }));
      if (named.length <= 12) shapes.push(mark(n, bottom - 6 - 15 * (order % 4), snapshots[n].label));
    }
    this.cursor = shape("line", { class: "cursor", y1: top, y2: bottom });
    shapes.push(this.cursor);
    if (totals[view.peak]) {
      shapes.push(shape("circle", { class: "mark", cx: xs[view.peak], cy: y(totals[view.peak]), r: 4 }));
      shapes.push(mark(view.peak, y(totals[view.peak]) - 7, `peak ${formatAmount(totals[view.peak])}`));
    }
    this.svg.replaceChildren(...shapes);
    byId("caveats").textContent = view.caveats.join(" ");
  }

  point(number, description) {
    this.number = number;
    const { bands, snapshots, rssHasOwnScale } = this.view;
    fill(this.cursor, { x1: this.xs[number], x2: this.xs[number] }, []);
    const position = { "aria-valuemax": snapshots.length - 1, "aria-valuenow": number, "aria-valuetext": description };
    fill(this.svg, position, []);
    const entry = (swatch, label, size) => element("li", {}, element("i", swatch), label, element("b", {}, formatAmount(size)));
    const entries = bands.map((band) => entry({ style: `background:${band.colour}` }, band.label, band.sizes_bytes[number]));
    if (snapshots[number].rss) {
      entries.push(entry({ class: "rss" }, rssHasOwnScale ? "RSS, on a scale of its own" : "RSS", snapshots[number].rss));
    }
    byId("legend").replaceChildren(...entries);
  }
}
