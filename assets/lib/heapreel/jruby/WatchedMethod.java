import org.jruby.RubyModule;
import org.jruby.internal.runtime.methods.DelegatingDynamicMethod;
import org.jruby.internal.runtime.methods.DynamicMethod;
import org.jruby.runtime.Block;
import org.jruby.runtime.ThreadContext;
import org.jruby.runtime.builtin.IRubyObject;

/** Stands in a method table for a method. JRuby calls each number of arguments in a way of its own. */
final class WatchedMethod extends DelegatingDynamicMethod {
    private final Watcher watcher;

    WatchedMethod(DynamicMethod method, Watcher watcher) {
        super(method);
        this.watcher = watcher;
    }

    @Override
    public DynamicMethod dup() {
        return new WatchedMethod(delegate.dup(), watcher);
    }

    private IRubyObject returned(ThreadContext context, Object before, IRubyObject result) {
        watcher.after(context, before, null);
        return result;
    }

    @Override
    public IRubyObject call(ThreadContext context, IRubyObject self, RubyModule owner, String name) {
        Object before = watcher.before(context, self);
        try {
            return returned(context, before, delegate.call(context, self, owner, name));
        } catch (Throwable thrown) {
            watcher.after(context, before, thrown);
            throw thrown;
        }
    }

    @Override
    public IRubyObject call(ThreadContext context, IRubyObject self, RubyModule owner, String name,
        IRubyObject a) {
        Object before = watcher.before(context, self);
        try {
            return returned(context, before, delegate.call(context, self, owner, name, a));
        } catch (Throwable thrown) {
            watcher.after(context, before, thrown);
            throw thrown;
        }
    }

    @Override
    public IRubyObject call(ThreadContext context, IRubyObject self, RubyModule owner, String name,
        IRubyObject a, IRubyObject b) {
        Object before = watcher.before(context, self);
        try {
            return returned(context, before, delegate.call(context, self, owner, name, a, b));
        } catch (Throwable thrown) {
            watcher.after(context, before, thrown);
            throw thrown;
        }
    }

    @Override
    public IRubyObject call(ThreadContext context, IRubyObject self, RubyModule owner, String name,
        IRubyObject a, IRubyObject b, IRubyObject c) {
        Object before = watcher.before(context, self);
        try {
            return returned(context, before, delegate.call(context, self, owner, name, a, b, c));
        } catch (Throwable thrown) {
            watcher.after(context, before, thrown);
            throw thrown;
        }
    }

    @Override
    public IRubyObject call(ThreadContext context, IRubyObject self, RubyModule owner, String name,
        IRubyObject[] all) {
        Object before = watcher.before(context, self);
        try {
            return returned(context, before, delegate.call(context, self, owner, name, all));
        } catch (Throwable thrown) {
            watcher.after(context, before, thrown);
            throw thrown;
        }
    }

    @Override
    public IRubyObject call(ThreadContext context, IRubyObject self, RubyModule owner, String name,
        Block block) {
        Object before = watcher.before(context, self);
        try {
            return returned(context, before, delegate.call(context, self, owner, name, block));
        } catch (Throwable thrown) {
            watcher.after(context, before, thrown);
            throw thrown;
        }
    }

    @Override
    public IRubyObject call(ThreadContext context, IRubyObject self, RubyModule owner, String name,
        IRubyObject a, Block block) {
        Object before = watcher.before(context, self);
        try {
            return returned(context, before, delegate.call(context, self, owner, name, a, block));
        } catch (Throwable thrown) {
            watcher.after(context, before, thrown);
            throw thrown;
        }
    }

    @Override
    public IRubyObject call(ThreadContext context, IRubyObject self, RubyModule owner, String name,
        IRubyObject a, IRubyObject b, Block block) {
        Object before = watcher.before(context, self);
        try {
            return returned(context, before, delegate.call(context, self, owner, name, a, b, block));
        } catch (Throwable thrown) {
            watcher.after(context, before, thrown);
            throw thrown;
        }
    }

    @Override
    public IRubyObject call(ThreadContext context, IRubyObject self, RubyModule owner, String name,
        IRubyObject a, IRubyObject b, IRubyObject c, Block block) {
        Object before = watcher.before(context, self);
        try {
            return returned(context, before, delegate.call(context, self, owner, name, a, b, c, block));
        } catch (Throwable thrown) {
            watcher.after(context, before, thrown);
            throw thrown;
        }
    }

    @Override
    public IRubyObject call(ThreadContext context, IRubyObject self, RubyModule owner, String name,
        IRubyObject[] all, Block block) {
        Object before = watcher.before(context, self);
        try {
            return returned(context, before, delegate.call(context, self, owner, name, all, block));
        } catch (Throwable thrown) {
            watcher.after(context, before, thrown);
            throw thrown;
        }
    }
}
