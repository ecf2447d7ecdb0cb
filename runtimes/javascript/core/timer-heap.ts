export interface HeapEntry {
  deadline: number;
  /** Orders the entries with equal deadlines. */
  sequence: number;
  /** -1 while the entry is not in the heap. */
  heapIndex: number;
}

/** A binary min-heap that can remove any entry. */
export class TimerHeap<Entry extends HeapEntry> {
  readonly #entries: Entry[] = [];
  #lastSequence = 0;

  peek(): Entry | undefined {
    return this.#entries[0];
  }

  insert(entry: Entry): void {
    entry.sequence = ++this.#lastSequence;
    this.#sift(entry, this.#entries.push(entry) - 1);
  }

  remove(entry: Entry): void {
    const last = this.#entries.pop() as Entry;
    if (last !== entry) this.#sift(last, entry.heapIndex);
    entry.heapIndex = -1;
  }

  /** Stores `entry` at `startIndex`, or above or below it where the order requires. */
  #sift(entry: Entry, startIndex: number): void {
    const entries = this.#entries;
    let index = startIndex;
    while (index > 0 && isEarlier(entry, entries[(index - 1) >> 1])) index = this.#move((index - 1) >> 1, index);
    for (let child = 2 * index + 1; child < entries.length; child = 2 * index + 1) {
      if (child + 1 < entries.length && isEarlier(entries[child + 1], entries[child])) child++;
      if (!isEarlier(entries[child], entry)) break;
      index = this.#move(child, index);
    }
    entries[index] = entry;
    entry.heapIndex = index;
  }

  /** Returns `sourceIndex`, which is then vacant. */
  #move(sourceIndex: number, targetIndex: number): number {
    this.#entries[targetIndex] = this.#entries[sourceIndex];
    this.#entries[targetIndex].heapIndex = targetIndex;
    return sourceIndex;
  }
}

function isEarlier(left: HeapEntry, right: HeapEntry): boolean {
  return left.deadline < right.deadline || (left.deadline === right.deadline && left.sequence < right.sequence);
}
