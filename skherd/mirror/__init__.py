"""Mirror descent on the simplex: rules, expert weights and regret bounds."""
