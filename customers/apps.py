from django.apps import AppConfig


class CustomersConfig(AppConfig):
    name = "customers"

    def ready(self) -> None:
        from allauth.account import signals as account
        from allauth.mfa import signals as mfa
        from django.contrib.auth import signals as auth

        from customers import lapsing
        from customers.audit import ACCESS, LOGIN, on

        lapsing.follow_changes()
        for signal, receiver in {
            auth.user_logged_in: on(LOGIN, "Logged in"),
            auth.user_logged_out: on(LOGIN, "Logged out"),
            auth.user_login_failed: on(LOGIN, "Failed to log in"),
            mfa.authentication_failed: on(LOGIN, "Gave a wrong second factor"),
            account.password_changed: on(ACCESS, "Changed their password"),
            account.password_reset: on(ACCESS, "Reset their password"),
            mfa.authenticator_added: on(ACCESS, "Added a second factor"),
            mfa.authenticator_removed: on(ACCESS, "Removed a second factor"),
            mfa.authenticator_reset: on(ACCESS, "Renewed their recovery codes"),
        }.items():
            signal.connect(receiver, weak=False)
