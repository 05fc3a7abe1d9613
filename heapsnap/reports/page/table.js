// The sortable table of the lines that take the blame.

const PAGE_ROWS = 25;
const LINE_COLUMN = { title: "Line", value: (row) => row.text };

// A row has a size and a count for each of the heaps that `tableHeaps` lists.
const tableHeaps = ({ heap, after, before, allocated }) =>
  before ? [after, before] : [heap, allocated].filter(Boolean);

// The first is what the flame graph shows, and the only figure that a narrow screen has room for.
function columnsFor({ figure, heap, before, allocated, whole }) {
  const sizes = (title, index) => ({ title, value: (row) => row.sizes[index], text: formatBytes });
  const counts = (title, index) => ({ title, value: (row) => row.counts[index], text: formatCount });
  const [main, other] = figure.isCount ? [counts, sizes] : [sizes, counts];
  const [mainTitle, otherTitle] = figure.isCount
    ? [figure.countHeading, figure.sizeHeading]
    : [figure.sizeHeading, figure.countHeading];
  if (before) {
    const change = (title, kind) => {
      const [now, then] = [kind("", 0), kind("", 1)];
      return { title, value: (row) => now.value(row) - then.value(row), text: (value) => signed(now.text, value) };
    };
    return [change("Change", main), main("Before", 1), main("After", 0), change(otherTitle, other), LINE_COLUMN];
  }
  const share = { ...main("Share", 0), text: (value) => formatShare(value, whole) };
  // Massif's files have no counts of blocks, and no sums over the run.
  const counted = heap.count || allocated ? [other(otherTitle, 0)] : [];
  const sums = allocated ? [sizes("Ever allocated", 1), counts("Allocations", 1)] : [];
  return [main(mainTitle, 0), share, ...counted, ...sums, LINE_COLUMN];
}

class Table {
  constructor(profile, onPick) {
    Object.assign(this, { profile, onPick, limit: PAGE_ROWS, titles: "" });
    byId("more").onclick = () => {
      const firstNew = this.limit;
      this.limit *= 4;
      this.draw();
      byId("table").tBodies[0].rows[firstNew].querySelector("button").focus(); // this button may be gone now
    };
  }

  // With a search, only the stacks that it found count.
  show(shown, found) {
    const rows = [];
    for (const [index, heap] of tableHeaps(shown).entries()) {
      for (const stack of heap.stacks) {
        if (found && !found.stacks[stack]) continue;
        const site = this.profile.siteOf[stack];
        const row = (rows[site] ??= { place: this.profile.places[site], sizes: [0, 0], counts: [0, 0] });
        row.sizes[index] += heap.sizes[stack];
        row.counts[index] += heap.counts[stack];
      }
    }
    this.columns = columnsFor(shown);
    this.rows = rows
      .filter((row) => !shown.before || this.columns[0].value(row))
      .map((row) => ({ ...row, text: `${row.place.where} ${row.place.name}`.trim() }));
    const titles = `${this.columns.map((column) => column.title)} ${shown.showsShrinkage}`;
    if (titles !== this.titles) {
      Object.assign(this, { titles, sortedBy: 0, sign: shown.showsShrinkage ? 1 : -1 });
      byId("table").tHead.rows[0].replaceChildren(...this.columns.map((column, index) => this.heading(column, index)));
    }
    this.draw();
  }

  heading(column, index) {
    const button = element("button", {}, column.title);
    button.onclick = () => {
      this.sign = index === this.sortedBy ? -this.sign : column.text ? -1 : 1;
      this.sortedBy = index;
      this.draw();
    };
    return element("th", { scope: "col" }, button);
  }

  draw() {
    const { value, text } = this.columns[this.sortedBy];
    const compare = text ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    this.rows.sort((a, b) => this.sign * compare(value(a), value(b)) || b.sizes[1] - a.sizes[1]);
    for (const [index, heading] of [...byId("table").tHead.rows[0].cells].entries()) {
      heading.ariaSort = index !== this.sortedBy ? null : this.sign < 0 ? "descending" : "ascending";
    }
    byId("table").tBodies[0].replaceChildren(...this.rows.slice(0, this.limit).map((row) => this.line(row)));
    byId("more").hidden = this.rows.length <= this.limit;
    byId("more").textContent = `Show more of ${plural(this.rows.length, "line")}`;
  }

  line(row) {
    const { name, where, fullName, fullWhere, source } = row.place;
    const link = element(
      "button",
      { title: `${fullName}\n${fullWhere}\nClick to find it in the flame graph.` },
      where || name,
    );
    link.onclick = () => this.onPick(row.place);
    const figures = this.columns
      .filter((column) => column.text)
      .map(({ value, text }) => element("td", {}, text(value(row))));
    return element("tr", {}, ...figures, element("td", {}, link, where ? ` ${name}` : "", element("code", {}, source)));
  }
}
