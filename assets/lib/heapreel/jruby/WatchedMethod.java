import org.jruby.RubyModule;
import org.jruby.internal.runtime.methods.DelegatingDynamicMethod;
import org.jruby.internal.runtime.methods.DynamicMethod;
import org.jruby.runtime.Block;
import org.jruby.runtime.ThreadContext;
import org.jruby.runtime.builtin.IRubyObject;

/** Stands in a method table for a method. JRuby calls each number of arguments in a way of its own. */
final class WatchedMethod extends DelegatingDynamicMethod {
    /** The arguments came as an array, however many they are. */
    private static final int ARRAY = -1;

    private final Watcher watcher;
    private final Log log;

    WatchedMethod(DynamicMethod method, Watcher watcher, Log log) {
        super(method);
        this.watcher = watcher;
        this.log = log;
    }

    @Override
    public DynamicMethod dup() {
        return new WatchedMethod(delegate.dup(), watcher, log);
    }

    private IRubyObject watch(ThreadContext context, IRubyObject self, RubyModule owner, String name, Block block,
        int count, IRubyObject... all) {
        Object before = null;
        Throwable failure = null;
        try {
            before = watcher.before(context, self, block);
        } catch (StackOverflowError | OutOfMemoryError lack) {
            log.overflowed = true;
        }
        try {
            switch (count) {
                case 0: return delegate.call(context, self, owner, name, block);
                case 1: return delegate.call(context, self, owner, name, all[0], block);
                case 2: return delegate.call(context, self, owner, name, all[0], all[1], block);
                case 3: return delegate.call(context, self, owner, name, all[0], all[1], all[2], block);
                default: return delegate.call(context, self, owner, name, all, block);
            }
        } catch (Throwable thrown) {
            failure = thrown;
            throw thrown;
        } finally {
            try {
                if (before != null) watcher.after(context, before, failure);
            } catch (StackOverflowError | OutOfMemoryError lack) {
                log.overflowed = true;
            }
        }
    }

    @Override
    public IRubyObject call(ThreadContext context, IRubyObject self, RubyModule owner, String name) {
        return watch(context, self, owner, name, Block.NULL_BLOCK, 0);
    }

    @Override
    public IRubyObject call(ThreadContext context, IRubyObject self, RubyModule owner, String name, IRubyObject a) {
        return watch(context, self, owner, name, Block.NULL_BLOCK, 1, a);
    }

    @Override
    public IRubyObject call(ThreadContext context, IRubyObject self, RubyModule owner, String name,
        IRubyObject a, IRubyObject b) {
        return watch(context, self, owner, name, Block.NULL_BLOCK, 2, a, b);
    }

    @Override
    public IRubyObject call(ThreadContext context, IRubyObject self, RubyModule owner, String name,
        IRubyObject a, IRubyObject b, IRubyObject c) {
        return watch(context, self, owner, name, Block.NULL_BLOCK, 3, a, b, c);
    }

    @Override
    public IRubyObject call(ThreadContext context, IRubyObject self, RubyModule owner, String name, IRubyObject[] all) {
        return watch(context, self, owner, name, Block.NULL_BLOCK, ARRAY, all);
    }

    @Override
    public IRubyObject call(ThreadContext context, IRubyObject self, RubyModule owner, String name, Block block) {
        return watch(context, self, owner, name, block, 0);
    }

    @Override
    public IRubyObject call(ThreadContext context, IRubyObject self, RubyModule owner, String name,
        IRubyObject a, Block block) {
        return watch(context, self, owner, name, block, 1, a);
    }

    @Override
    public IRubyObject call(ThreadContext context, IRubyObject self, RubyModule owner, String name,
        IRubyObject a, IRubyObject b, Block block) {
        return watch(context, self, owner, name, block, 2, a, b);
    }

    @Override
    public IRubyObject call(ThreadContext context, IRubyObject self, RubyModule owner, String name,
        IRubyObject a, IRubyObject b, IRubyObject c, Block block) {
        return watch(context, self, owner, name, block, 3, a, b, c);
    }

    @Override
    public IRubyObject call(ThreadContext context, IRubyObject self, RubyModule owner, String name,
        IRubyObject[] all, Block block) {
        return watch(context, self, owner, name, block, ARRAY, all);
    }
}
