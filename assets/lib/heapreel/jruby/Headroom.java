/**
 * Keeps a stack overflow out of the interpreter's own bookkeeping. The interpreter pushes a backtrace element, a frame
 * and a scope inside the `try` whose `finally` pops them. An overflow in a push thus pops an outer method's: backtraces
 * go wrong, and after a few of those JRuby crashes. So a method or block overflows as it starts, while there is room.
 */
final class Headroom {
    /** One check is good for so many levels, of a few kilobytes of stack each. */
    private static final int LEVELS = 4;
    /** A check takes 8 to 64 KB of stack, depending on how the JVM has compiled it. */
    private static final int FRAMES = 1024;

    /** The depth at which this stack is known to have had room. */
    private int checked;

    /** Whether a method or block that starts at this depth has too little stack left. */
    boolean isLacking(int depth) {
        if (depth >= checked + LEVELS) {
            try {
                descend(FRAMES);
            } catch (StackOverflowError lack) {
                return true;
            }
            checked = depth;
        }
        checked = Math.min(checked, depth);
        return false;
    }

    private static void descend(int frames) {
        if (frames > 0) descend(frames - 1);
    }
}
