// Keeps the reader's choices in the address, so that a reload, Back and a link show the same view.

const REWRITE_GAP_MS = 100; // browsers refuse to rewrite an address much more often

class Address {
  constructor(onChange) {
    window.onpopstate = () => {
      clearTimeout(this.timer);
      this.lastKind = null;
      onChange();
    };
  }

  read() {
    return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  }

  // Successive changes of one kind, as while typing or dragging, are one step in the history.
  write(choices, kind) {
    const hash = `#${new URLSearchParams(Object.entries(choices).filter(([, value]) => value !== ""))}`;
    clearTimeout(this.timer);
    if (kind && kind === this.lastKind) {
      this.rewrite = () => history.replaceState(null, "", hash);
      this.timer = setTimeout(this.rewrite, REWRITE_GAP_MS);
    } else {
      if (this.lastKind) this.rewrite?.();
      this.rewrite = null;
      if (hash !== (location.hash || "#")) history.pushState(null, "", hash);
    }
    this.lastKind = kind;
  }
}
