import org.jruby.runtime.Block;
import org.jruby.runtime.ThreadContext;
import org.jruby.runtime.builtin.IRubyObject;

/** Is told of each call of a {@link WatchedMethod}. */
interface Watcher {
    /** What it gives goes to `after`, which null leaves out. */
    Object before(ThreadContext context, IRubyObject self, Block block);

    /** `thrown` is null if the method has returned. */
    void after(ThreadContext context, Object before, Throwable thrown);
}
