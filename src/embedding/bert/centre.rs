//! The part that all of a model's vectors have in common.
//!
//! A model that is trained on its first token gives any two texts a cosine of 0.5 or more, and most
//! signs of its token vectors never change. Without the common part, it scores like any other.

/// Texts of the kinds that are embedded. Their mean stands for the model's.
pub(super) const SAMPLES: [&str; 16] = [
    "files read file: Read the contents of a file. (path)",
    "tracker create issue: Create a new issue in a project. (title, body)",
    "database query: Run a query and return its rows. (sql)",
    "weather get forecast: Get the forecast for a city. (city, days)",
    "mail send message: Send a message to someone. (to, subject)",
    "shop list orders: List the orders of a customer. (status, limit)",
    "browser click: Click an element on the page. (selector)",
    "music search songs: Search for songs by artist or title. (query)",
    "查看最近的提交记录",
    "把这张图片转换成别的格式",
    "删除不再需要的数据",
    "明天几点开会",
    "how much does it cost",
    "update the settings of my account",
    "找一家附近的餐厅",
    "start the server again",
];

/// The mean of some vectors. With none, it is zero.
#[derive(Default)]
pub(super) struct Mean {
    sums: Vec<f32>,
    count: usize,
}

impl Mean {
    pub fn add(&mut self, vector: &[f32]) {
        self.sums.resize(vector.len(), 0.0);
        for (sum, value) in self.sums.iter_mut().zip(vector) {
            *sum += value;
        }
        self.count += 1;
    }

    pub fn subtract_from(&self, vector: &mut [f32]) {
        let share = 1.0 / self.count.max(1) as f32;
        for (value, sum) in vector.iter_mut().zip(&self.sums) {
            *value -= sum * share;
        }
    }
}

#[derive(Default)]
pub(super) struct Centre {
    /// Of whole texts' vectors, each of length 1.
    pub pooled: Mean,
    pub token: Mean,
}
