// The two ways to read stacks as a tree. Each expands a node only on demand, from the node's members.
// A node's `amount` is what its width stands for; `other` is the heap's other column.

// From the outermost callers down. A node's members are the stacks that end in it.
function calleeTree({ parents, frameOf }, ownAmounts, ownOthers) {
  const [amounts, others] = [ownAmounts.slice(), ownOthers.slice()];
  const [firstChild, nextSibling] = [0, 1].map(() => new Uint32Array(parents.length));
  for (let stack = parents.length - 1; stack > 0; stack--) {
    const parent = parents[stack];
    amounts[parent] += amounts[stack];
    others[parent] += others[stack];
    if (amounts[stack] > 0) {
      nextSibling[stack] = firstChild[parent];
      firstChild[parent] = stack;
    }
  }
  function expand(members, childFor) {
    for (const member of members) {
      for (let stack = firstChild[member]; stack; stack = nextSibling[stack]) {
        const child = childFor(frameOf[stack]);
        child.amount += amounts[stack];
        child.other += others[stack];
        child.members.push(stack);
      }
    }
  }
  function matchFinder({ places }) {
    const below = new Uint8Array(parents.length);
    for (let stack = parents.length - 1; stack > 0; stack--) {
      if (amounts[stack] > 0 && (below[stack] || places[frameOf[stack]])) below[parents[stack]] = 1;
    }
    return (members) => members.some((stack) => below[stack]);
  }
  return { members: [0], expand, matchFinder };
}

// From the places that allocate up. Members come in pairs: a stack, and what is left of it above the node.
function callerTree({ parents, frameOf }, amounts, others) {
  function expand(members, childFor) {
    for (let at = 0; at < members.length; at += 2) {
      const stack = members[at];
      const rest = members[at + 1];
      if (!rest) continue;
      const child = childFor(frameOf[rest]);
      child.amount += amounts[stack];
      child.other += others[stack];
      child.members.push(stack, parents[rest]);
    }
  }
  const matchFinder =
    ({ passes }) =>
    (members) =>
      members.some((rest, at) => at % 2 && passes[rest]);
  const members = [];
  for (let stack = 0; stack < amounts.length; stack++) if (amounts[stack] > 0) members.push(stack, stack);
  return { members, expand, matchFinder };
}
