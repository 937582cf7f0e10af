from django.apps import AppConfig


class CustomersConfig(AppConfig):
    name = "customers"

    def ready(self) -> None:
        from allauth.account import signals as account
        from allauth.mfa import signals as mfa
        from django.contrib.auth import signals as auth

        from customers import lapsing
        from customers.audit import ACCESS, LOGIN, make_receiver

        lapsing.follow_changes()
        audited_signals = {
            auth.user_logged_in: (LOGIN, "Logged in"),
            auth.user_logged_out: (LOGIN, "Logged out"),
            auth.user_login_failed: (LOGIN, "Failed to log in"),
            mfa.authentication_failed: (LOGIN, "Gave a wrong second factor"),
            account.password_changed: (ACCESS, "Changed their password"),
            account.password_reset: (ACCESS, "Reset their password"),
            mfa.authenticator_added: (ACCESS, "Added a second factor"),
            mfa.authenticator_removed: (ACCESS, "Removed a second factor"),
            mfa.authenticator_reset: (ACCESS, "Renewed their recovery codes"),
        }
        for signal, (kind, text) in audited_signals.items():
            signal.connect(make_receiver(kind, text), weak=False)  # nothing else holds the receiver
