// The stacked timeline, which is also the slider that picks a snapshot, or two to compare.

const MIN_DRAG_PX = 6;

const pickableIn = ({ snapshots, start }) =>
  [...snapshots.keys()].filter((n) => snapshots[n].hasTree || !snapshots[n].heap || n === start);

// The latest reading of the dashed line at a snapshot. Only wall time tells the moments of an idle stretch apart.
function residentAt({ resident, times }, number) {
  const unit = times.ms ? "ms" : Object.keys(times)[0];
  return resident.points[unit].findLast(([time]) => time <= times[unit][number])?.[1];
}

class Timeline {
  // `onPick` gets the snapshot, the earlier one to compare it with or null, and a name for the gesture.
  constructor(onPick) {
    this.svg = byId("timeline");
    const pick = (anchor, number, gesture) => {
      Object.assign(this, { anchor, moving: number });
      onPick(Math.max(anchor, number), anchor === number ? null : Math.min(anchor, number), gesture);
    };
    const numberAt = (event) => {
      const x = event.clientX - this.svg.getBoundingClientRect().left;
      const distance = (number) => Math.abs(this.xs[number] - x);
      return this.pickable.reduce((best, number) => (distance(number) < distance(best) ? number : best));
    };
    this.svg.onpointerdown = (event) => {
      if (event.button) return;
      this.press = { x: event.clientX, gesture: `drag ${event.timeStamp}` };
      this.svg.setPointerCapture(event.pointerId);
      pick(event.shiftKey ? this.anchor : numberAt(event), numberAt(event), this.press.gesture);
    };
    this.svg.onpointermove = (event) => {
      if (!this.press || (this.anchor === this.moving && Math.abs(event.clientX - this.press.x) < MIN_DRAG_PX)) return;
      if (numberAt(event) !== this.moving) pick(this.anchor, numberAt(event), this.press.gesture);
    };
    this.svg.onpointerup = this.svg.onpointercancel = () => (this.press = null);
    this.svg.onkeydown = (event) => {
      const steps = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -10, PageUp: 10 };
      const step = { ...steps, Home: -Infinity, End: Infinity, Escape: 0 }[event.key];
      if (step === undefined || event.altKey) return;
      event.preventDefault();
      const number =
        this.pickable[Math.max(0, Math.min(this.pickable.indexOf(this.moving) + step, this.pickable.length - 1))];
      pick(event.shiftKey ? this.anchor : number, number, "keys");
    };
  }

  // `isPart` says that the bands are only some of the heap.
  draw(view, unit, bands, isPart) {
    Object.assign(this, { view, bands, pickable: pickableIn(view) });
    const numbers = [...view.snapshots.keys()];
    const { width, height } = this.svg.getBoundingClientRect();
    const [left, right, top, bottom] = [66, width - 24, 22, height - 22]; // the peak's label has the top to itself
    const times = view.times[unit];
    const [start, span] = [times[0], times.at(-1) - times[0] || 1];
    const x = (time) => left + ((time - start) / span) * (right - left);
    const xs = (this.xs = times.map(x));

    const totals = numbers.map((n) => sum(bands.map((band) => band.sizes_bytes[n])));
    const readings = view.resident.points[unit];
    const hasOwnScale = view.resident.hasOwnScale || isPart;
    const lineTop = highest(readings.map(([, size]) => size));
    this.lineLabel = readings.length ? view.resident.name + (hasOwnScale ? ", on a scale of its own" : "") : "";
    const ceiling = 1.05 * highest([...totals, hasOwnScale ? 0 : lineTop, 8]);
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
    const points = readings.map(([time, size]) => `${x(time)},${y(size, hasOwnScale ? 1.02 * lineTop : ceiling)}`);
    shapes.push(shape("polyline", { class: "resident", points: points.join(" ") }));

    const mark = (n, height, text, attributes = {}) => {
      const onLeft = xs[n] > (left + right) / 2;
      const place = { x: xs[n] + (onLeft ? -7 : 7), y: height, "text-anchor": onLeft ? "end" : "start" };
      return shape("text", { class: "mark", ...place, ...attributes }, text);
    };
    const named = numbers.filter((n) => view.snapshots[n].label);
    for (const [order, n] of named.entries()) {
      shapes.push(shape("line", { class: "named", x1: xs[n], x2: xs[n], y1: top, y2: bottom }));
      if (named.length <= 12) shapes.push(mark(n, bottom - 6 - 15 * (order % 4), view.snapshots[n].label));
    }
    this.range = shape("rect", { class: "range", y: top, height: bottom - top });
    this.cursor = shape("line", { class: "cursor", y1: top, y2: bottom });
    shapes.push(this.range, this.cursor);
    const { peak } = view;
    if (view.snapshots[peak].heap) {
      const sizes = [isPart && formatBytes(totals[peak]), formatBytes(view.snapshots[peak].heap)].filter(Boolean);
      shapes.push(shape("line", { class: "named", x1: xs[peak], x2: xs[peak], y1: 4, y2: y(totals[peak]) }));
      shapes.push(shape("circle", { class: "mark", cx: xs[peak], cy: y(totals[peak]), r: 4 }));
      shapes.push(mark(peak, 13, `peak ${sizes.join(" of ")}`, { id: "peak-label" }));
    }
    this.svg.replaceChildren(...shapes);
    byId("caveats").textContent = view.caveats.join(" ");
  }

  point(number, from, description) {
    const ends = [from ?? number, number];
    if (`${ends}` !== `${[this.moving, this.anchor]}`) [this.anchor, this.moving] = ends; // unless picked leftwards
    fill(this.cursor, { x1: this.xs[number], x2: this.xs[number] });
    fill(this.range, { x: this.xs[ends[0]], width: Math.max(this.xs[number] - this.xs[ends[0]], 0) });
    fill(this.svg, { "aria-valuemax": this.xs.length - 1, "aria-valuenow": number, "aria-valuetext": description });
    const entry = (swatch, label, size) =>
      element("li", {}, element("i", swatch), label, element("b", {}, size === undefined ? "" : formatBytes(size)));
    const entries = this.bands.map((band) =>
      entry({ style: `background:${band.colour}` }, band.label, band.sizes_bytes[number]),
    );
    if (this.lineLabel) entries.push(entry({ class: "resident" }, this.lineLabel, residentAt(this.view, number)));
    byId("legend").replaceChildren(...entries);
  }
}
