// The sortable table of the lines that take the blame.

const PAGE_ROWS = 25;
const COLUMNS = [
  { title: "Live", key: "live", text: (row) => formatAmount(row.live) },
  { title: "Share", key: "live", text: (row, whole) => formatShare(row.live, whole) },
  { title: "Live blocks", key: "blocks", text: (row) => formatCount(row.blocks) },
  { title: "Ever allocated", key: "allocated", text: (row) => formatAmount(row.allocated), isCumulative: true },
  { title: "Allocations", key: "allocations", text: (row) => formatCount(row.allocations), isCumulative: true },
  { title: "Line", key: "text" },
];

class Table {
  constructor(profile, onPick) {
    Object.assign(this, { profile, onPick, column: COLUMNS[0], sign: -1, limit: PAGE_ROWS });
    this.headings = COLUMNS.map((column) => {
      const button = element("button", {}, column.title);
      button.onclick = () => {
        this.sign = column === this.column ? -this.sign : column.text ? -1 : 1;
        this.column = column;
        this.draw();
      };
      return element("th", { scope: "col" }, button);
    });
    byId("table").tHead.rows[0].append(...this.headings);
    byId("more").onclick = () => {
      this.limit *= 4;
      this.draw();
    };
  }

  // With a search, only the stacks that it found count.
  show(live, allocated, found) {
    const rows = [];
    const add = (heap, sizeKey, countKey) => {
      for (const stack of heap.stacks) {
        if (found && !found.stacks[stack]) continue;
        const site = this.profile.siteOf[stack];
        const row = (rows[site] ??= { place: this.profile.places[site], live: 0, blocks: 0, allocated: 0, allocations: 0 });
        row[sizeKey] += heap.sizes[stack];
        row[countKey] += heap.counts[stack];
      }
    };
    add(live, "live", "blocks");
    add(allocated, "allocated", "allocations");
    this.rows = rows.filter(Boolean).map((row) => ({ ...row, text: `${row.place.where} ${row.place.name}`.trim() }));
    this.whole = live.size;
    // Massif's files have no counts of blocks, and no sums over the run.
    this.columns = COLUMNS.filter(({ key, isCumulative }) => (isCumulative ? allocated.size : key !== "blocks" || live.count || allocated.size));
    this.draw();
  }

  draw() {
    const { key } = this.column;
    const compare = key === "text" ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
    this.rows.sort((a, b) => this.sign * compare(a[key], b[key]) || b.allocated - a.allocated);
    for (const [index, heading] of this.headings.entries()) {
      heading.hidden = !this.columns.includes(COLUMNS[index]);
      heading.ariaSort = COLUMNS[index] !== this.column ? null : this.sign < 0 ? "descending" : "ascending";
    }
    byId("table").tBodies[0].replaceChildren(...this.rows.slice(0, this.limit).map((row) => this.line(row)));
    byId("more").hidden = this.rows.length <= this.limit;
    byId("more").textContent = `Show more of ${plural(this.rows.length, "line")}`;
  }

  line(row) {
    const { name, where, fullName, fullWhere, source } = row.place;
    const link = element("button", { title: `${fullName}\n${fullWhere}\nClick to find it in the flame graph.` }, where || name);
    link.onclick = () => this.onPick(fullWhere || fullName);
    const figures = this.columns.filter((column) => column.text).map((column) => element("td", {}, column.text(row, this.whole)));
    return element("tr", {}, ...figures, element("td", {}, link, where ? ` ${name}` : "", element("code", {}, source)));
  }
}
