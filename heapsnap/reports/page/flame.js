// The flame graph. Its nodes are made only as they are drawn, so its cost follows the screen more than the profile.

const ROW_PX = 20;
const MIN_BOX_PX = 5;
const MIN_LABEL_PX = 28;
const MAX_BOXES = 5000;
// Siblings that are too narrow are joined in batches, each of which opens wide enough to read or to split again.
const BATCH_MEMBERS = 16;
const BATCHES_ACROSS = 12;

// A step of a zoom's path is a place's number, or "FIRST-END" for a batch of siblings.
function batchOf(siblings, first, end) {
  const children = siblings.slice(first, end);
  const total = (key) => sum(children.map((child) => child[key]));
  return { step: `${first}-${end}`, isBatch: true, children, amount: total("amount"), other: total("other") };
}

class Flame {
  constructor(profile, onZoom) {
    Object.assign(this, { profile, onZoom, node: byId("flame") });
    const boxAt = (event) => this.boxes[event.target.dataset.index];
    this.node.onclick = (event) => boxAt(event) && this.zoom(boxAt(event));
    this.node.onpointermove = (event) => boxAt(event) && this.describe(boxAt(event));
    this.node.onpointerleave = () => this.describe(this.selected);
    this.node.onkeydown = (event) => this.press(event);
    byId("reset").onclick = () => {
      this.node.focus(); // the button is about to be disabled
      this.zoom(this.boxes[0]);
    };
    byId("copy").onclick = () => {
      getSelection().selectAllChildren(byId("full-name"));
      document.execCommand("copy"); // unlike navigator.clipboard, it also works over plain HTTP
    };
  }

  show(shown, direction) {
    const { heap, figure } = (this.shown = shown);
    const [amounts, others] = figure.isCount ? [heap.counts, heap.sizes] : [heap.sizes, heap.counts];
    this.tree = (direction === "up" ? callerTree : calleeTree)(this.profile, amounts, others);
    this.root = { amount: sum(amounts), other: sum(others), members: this.tree.members };
  }

  children(node) {
    if (!node.children) {
      const byPlace = new Map();
      const newNode = (place) => ({ step: `${place}`, place, amount: 0, other: 0, members: [] });
      this.tree.expand(node.members, (place) => byPlace.get(place) ?? byPlace.set(place, newNode(place)).get(place));
      node.children = [...byPlace.values()].sort((a, b) => b.amount - a.amount || a.place - b.place);
    }
    return node.children;
  }

  // `perPx` is the amount that one pixel stands for.
  visibleChildren(node, minPx, perPx) {
    const children = this.children(node);
    const visible = children.filter((child) => child.amount >= minPx * perPx);
    let restPx = sum(children.slice(visible.length).map((child) => child.amount)) / perPx;
    for (let first = visible.length, end = first, px = 0; end < children.length;) {
      px += children[end++].amount / perPx;
      const isFull = px >= this.widthPx / BATCHES_ACROSS || (end - first >= BATCH_MEMBERS && px > 2 * MIN_LABEL_PX);
      if ((isFull && restPx - px > MIN_LABEL_PX) || end === children.length) {
        visible.push(batchOf(children, first, end));
        [first, px, restPx] = [end, 0, restPx - px];
      }
    }
    return visible;
  }

  layOut(path, minPx) {
    const boxes = [{ node: this.root, left: 0, width: 1, depth: 0, below: [] }];
    const add = (node, left, width, above) => {
      const box = { node, left, width, above, depth: above.depth + 1, below: [] };
      above.below.push(box);
      boxes.push(box);
    };
    for (const step of path) {
      const children = this.children(boxes.at(-1).node);
      const node = step.includes("-")
        ? batchOf(children, ...step.split("-").map(Number))
        : children.find((child) => child.step === step);
      if (!node?.amount) break;
      add(node, 0, 1, boxes.at(-1));
    }
    const zoomed = boxes.at(-1);
    for (let index = boxes.length - 1; index < boxes.length; index++) {
      if (boxes.length > MAX_BOXES && minPx < this.widthPx) return this.layOut(path, 2 * minPx);
      const box = boxes[index];
      if (box.node.isBatch && box !== zoomed) continue;
      let left = box.left;
      for (const child of this.visibleChildren(box.node, minPx, zoomed.node.amount / this.widthPx)) {
        add(child, left, child.amount / zoomed.node.amount, box);
        left += child.amount / zoomed.node.amount;
      }
    }
    return { boxes, zoomed };
  }

  placeOf({ place, isBatch, children }) {
    if (place !== undefined) return this.profile.places[place];
    if (!isBatch) return { name: "all", fullName: "all", owner: "runtime" };
    const name = `${formatCount(children.length)} smaller`;
    return { name, fullName: `${name}: zoom in to see them`, owner: "pruned" };
  }

  draw(path, found) {
    this.widthPx = Math.max(this.node.clientWidth, 100);
    const { boxes, zoomed } = this.layOut(path, MIN_BOX_PX);
    this.boxes = boxes;
    const hasMatchBelow = found && this.tree.matchFinder(found);
    const isOrHoldsMatch = (node) => found.places[node.place] || hasMatchBelow(node.members);
    const isMarked = (box) =>
      found &&
      (box.node.isBatch ? !box.below.length && box.node.children.some(isOrHoldsMatch) : found.places[box.node.place]);
    const sheet = element("div", { role: "group", style: `height:${(boxes.at(-1).depth + 1) * ROW_PX}px` });
    for (const [index, box] of boxes.entries()) {
      const { name, where, owner } = this.placeOf(box.node);
      const attributes = {
        id: `box-${index}`,
        role: "treeitem",
        "data-index": index,
        "aria-level": box.depth + 1,
        class: `${owner}${isMarked(box) ? " match" : ""}${box.depth < zoomed.depth ? " above" : ""}`,
        style: `left:${100 * box.left}%;width:${100 * box.width}%;top:${box.depth * ROW_PX}px`,
      };
      const label = [name, where, this.shown.format(box.node.amount)].filter(Boolean).join("  ");
      box.element = element("div", attributes, box.width * this.widthPx > MIN_LABEL_PX ? label : "");
      sheet.append(box.element);
    }
    this.node.replaceChildren(sheet);
    byId("reset").disabled = !zoomed.above;
    this.select(zoomed);
  }

  zoom(box) {
    const path = [];
    for (; box.above; box = box.above) path.unshift(box.node.step);
    this.onZoom(path);
  }

  select(box) {
    this.selected?.element.removeAttribute("aria-selected");
    this.selected = box;
    box.element.setAttribute("aria-selected", true);
    this.node.setAttribute("aria-activedescendant", box.element.id);
    this.describe(box);
    this.spellOut(this.profile.places[box.node.place]);
  }

  describe({ node }) {
    const { fullName, fullWhere, source } = this.placeOf(node);
    const { figure, format, whole } = this.shown;
    const other = figure.isCount ? formatBytes(node.other) : plural(node.other, figure.counted);
    const amounts = [format(node.amount), formatShare(node.amount, whole), node.other && other];
    byId("detail").replaceChildren(
      element("b", {}, amounts.filter(Boolean).join(", ")),
      `   ${fullName}\n`,
      element("span", { class: "hint" }, fullWhere ? `${fullWhere}   ` : ""),
      element("code", {}, source ?? ""),
    );
  }

  // Under the graph, where a name of any length has room.
  spellOut(place) {
    byId("spelled").hidden = !place;
    byId("full-name").textContent = place?.fullName;
    byId("full-where").textContent = place?.fullWhere;
  }

  press(event) {
    const box = this.selected;
    const row = this.boxes.filter((other) => other.depth === box.depth);
    const at = row.indexOf(box);
    const moves = { ArrowUp: box.above, ArrowDown: box.below[0], ArrowLeft: row[at - 1], ArrowRight: row[at + 1] };
    const zooms = { Enter: box, " ": box, Escape: this.boxes[0] };
    if (event.altKey) return; // the browser's Back and Forward
    if (event.key in zooms) this.zoom(zooms[event.key]);
    else if (event.key in moves) this.select(moves[event.key] ?? box);
    else return;
    event.preventDefault();
    this.selected.element.scrollIntoView({ block: "nearest" });
  }
}
