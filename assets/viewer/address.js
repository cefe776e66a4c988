// Keeps the page's address, and the browser's history, in step with the view.

/** Browsers ration changes of the address: after a burst of so many, one is made in so many milliseconds. */
const RATION = { burst: 8, pace: 400 };

export const currentAddress = () => new URLSearchParams(location.hash.slice(1));

export class Address {
  /** @param {() => string} spell gives the view as a hash */
  constructor(spell) {
    this.spell = spell;
    this.timer = 0;
    this.due = -Infinity;
  }

  /** Puts the view in the address, now or as soon as the ration allows. */
  publish() {
    const [hash, now] = [this.spell(), performance.now()];
    this.cancel();
    if (hash === location.hash) return;
    if (now < this.due) {
      this.timer = setTimeout(() => this.publish(), this.due - now);
      return;
    }
    history.replaceState(null, "", hash);
    this.due = Math.max(this.due, now - RATION.burst * RATION.pace) + RATION.pace;
  }

  /** Leaves the view in the history, so that Back returns to it. The next one goes in a new entry at once. */
  remember() {
    this.cancel();
    history.replaceState(null, "", this.spell());
    history.pushState(null, "");
    this.due = -Infinity;
  }

  cancel() {
    clearTimeout(this.timer);
  }
}
