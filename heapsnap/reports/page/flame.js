// The flame graph. Its nodes are made only as they are drawn, so its cost follows the screen more than the profile.

const ROW_PX = 20;
const MIN_BOX_PX = 5;
const MAX_BOXES = 5000;
const REST = -1; // in place of a frame: the siblings that are too narrow to draw

const newNode = (frame) => ({ frame, size: 0, count: 0, members: [] });

// From the outermost callers down. A node's members are the stacks that end in it.
function calleeTree({ parents, frameOf }, heap) {
  const [sizes, counts] = [heap.sizes.slice(), heap.counts.slice()];
  const [firstChild, nextSibling] = [0, 1].map(() => new Uint32Array(parents.length));
  for (let stack = parents.length - 1; stack > 0; stack--) {
    const parent = parents[stack];
    sizes[parent] += sizes[stack];
    counts[parent] += counts[stack];
    if (sizes[stack] > 0) {
      nextSibling[stack] = firstChild[parent];
      firstChild[parent] = stack;
    }
  }
  function expand(members, childFor) {
    for (const member of members) {
      for (let stack = firstChild[member]; stack; stack = nextSibling[stack]) {
        const child = childFor(frameOf[stack]);
        child.size += sizes[stack];
        child.count += counts[stack];
        child.members.push(stack);
      }
    }
  }
  return { members: [0], expand };
}

// From the places that allocate up. Members come in pairs: a stack, and what is left of it above the node.
function callerTree({ parents, frameOf }, heap) {
  function expand(members, childFor) {
    for (let at = 0; at < members.length; at += 2) {
      const stack = members[at];
      const rest = members[at + 1];
      if (!rest) continue;
      const child = childFor(frameOf[rest]);
      child.size += heap.sizes[stack];
      child.count += heap.counts[stack];
      child.members.push(stack, parents[rest]);
    }
  }
  const members = [];
  for (const stack of heap.stacks) members.push(stack, stack);
  return { members, expand };
}

class Flame {
  constructor(profile) {
    this.profile = profile;
    this.path = []; // the frames from the root to the node that is zoomed to
    this.node = byId("flame");
    const boxAt = (event) => this.boxes[event.target.dataset.index];
    this.node.onclick = (event) => boxAt(event) && this.zoom(boxAt(event));
    this.node.onpointermove = (event) => boxAt(event) && this.describe(boxAt(event));
    this.node.onpointerleave = () => this.describe(this.selected);
    this.node.onkeydown = (event) => this.press(event);
    byId("reset").onclick = () => this.zoom(this.boxes[0]);
  }

  show(heap, direction) {
    if (direction !== this.direction) this.path = [];
    this.direction = direction;
    this.tree = (direction === "down" ? calleeTree : callerTree)(this.profile, heap);
    this.root = { size: heap.size, count: heap.count, members: this.tree.members };
    this.draw();
  }

  children(node) {
    if (!node.children) {
      const byFrame = new Map();
      this.tree.expand(node.members, (frame) => byFrame.get(frame) ?? byFrame.set(frame, newNode(frame)).get(frame));
      node.children = [...byFrame.values()].filter((child) => child.size > 0).sort((a, b) => b.size - a.size);
      node.members = null;
    }
    return node.children;
  }

  // The children that reach `least` bytes, and one node for all the others.
  visibleChildren(node, least) {
    const children = this.children(node);
    const cut = children.findIndex((child) => child.size < least);
    if (cut < 0) return children;
    const rest = { ...newNode(REST), children: children.slice(cut), skipped: cut };
    for (const child of rest.children) {
      rest.size += child.size;
      rest.count += child.count;
    }
    return [...children.slice(0, cut), rest];
  }

  layOut(minPx) {
    const boxes = [{ node: this.root, left: 0, width: 1, depth: 0, below: [] }];
    const add = (node, left, width, above) => {
      const box = { node, left, width, above, depth: above.depth + 1, below: [] };
      above.below.push(box);
      boxes.push(box);
    };
    for (const { frame, skipped } of this.path) {
      const above = boxes.at(-1);
      const children = this.children(above.node);
      const node =
        frame === REST
          ? this.visibleChildren(above.node, children[skipped - 1]?.size ?? Infinity).find((each) => each.frame === REST)
          : children.find((child) => child.frame === frame);
      if (!node) break;
      add(node, 0, 1, above);
    }
    const zoomed = boxes.at(-1);
    const least = (zoomed.node.size * minPx) / this.node.clientWidth;
    for (let index = boxes.length - 1; index < boxes.length; index++) {
      if (boxes.length > MAX_BOXES) return this.layOut(2 * minPx);
      const box = boxes[index];
      if (box.node.frame === REST && box !== zoomed) continue;
      let left = box.left;
      for (const child of this.visibleChildren(box.node, least)) {
        add(child, left, child.size / zoomed.node.size, box);
        left += child.size / zoomed.node.size;
      }
    }
    return { boxes, zoomed };
  }

  place({ frame, children }) {
    if (frame === undefined) return { name: "all", fullName: "all", owner: "runtime" };
    if (frame !== REST) return this.profile.places[frame];
    const name = `${formatCount(children.length)} smaller`;
    return { name, fullName: `${name}: zoom in to see them`, owner: "pruned" };
  }

  isMatch(node) {
    return node.frame === REST ? node.children.some((child) => this.isMatch(child)) : this.found?.places[node.frame];
  }

  draw() {
    const { boxes, zoomed } = this.layOut(MIN_BOX_PX);
    this.boxes = boxes;
    const widthPx = this.node.clientWidth;
    const sheet = element("div", { role: "group", style: `height:${(boxes.at(-1).depth + 1) * ROW_PX}px` });
    for (const [index, box] of boxes.entries()) {
      const { name, where, owner } = this.place(box.node);
      const attributes = {
        id: `box-${index}`,
        role: "treeitem",
        "data-index": index,
        "aria-level": box.depth + 1,
        class: `${owner}${this.isMatch(box.node) ? " match" : ""}${box.depth < zoomed.depth ? " above" : ""}`,
        style: `left:${100 * box.left}%;width:${100 * box.width}%;top:${box.depth * ROW_PX}px`,
      };
      const label = [name, where, formatAmount(box.node.size)].filter(Boolean).join("  ");
      box.element = element("div", attributes, box.width * widthPx > 28 ? label : "");
      sheet.append(box.element);
    }
    this.node.replaceChildren(sheet);
    byId("reset").disabled = !zoomed.above;
    this.select(zoomed);
  }

  zoom(box) {
    this.path = [];
    for (; box.above; box = box.above) this.path.unshift({ frame: box.node.frame, skipped: box.node.skipped });
    this.draw();
  }

  select(box) {
    this.selected?.element.removeAttribute("aria-selected");
    this.selected = box;
    box.element.setAttribute("aria-selected", true);
    this.node.setAttribute("aria-activedescendant", box.element.id);
    this.describe(box);
  }

  describe({ node }) {
    const { fullName, fullWhere, source } = this.place(node);
    const amounts = [formatAmount(node.size), formatShare(node.size, this.root.size), node.count && plural(node.count, "block")];
    byId("detail").replaceChildren(
      element("b", {}, amounts.filter(Boolean).join(", ")),
      `   ${fullName}\n`,
      element("span", { class: "hint" }, fullWhere ? `${fullWhere}   ` : ""),
      element("code", {}, source ?? ""),
    );
  }

  press(event) {
    const box = this.selected;
    const row = this.boxes.filter((other) => other.depth === box.depth);
    const at = row.indexOf(box);
    const moves = { ArrowUp: box.above, ArrowDown: box.below[0], ArrowLeft: row[at - 1], ArrowRight: row[at + 1] };
    const zooms = { Enter: box, " ": box, Escape: this.boxes[0] };
    if (event.key in zooms) this.zoom(zooms[event.key]);
    else if (event.key in moves) this.select(moves[event.key] ?? box);
    else return;
    event.preventDefault();
    this.selected.element.scrollIntoView({ block: "nearest" });
  }
}
